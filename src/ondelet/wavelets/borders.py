"""How an axis is extended past its ends, with PyWavelets' sizes."""

MODES = ("periodization", "zero", "symmetric", "reflect")


def band_side(side: int, taps: int, mode: str) -> int:
    return (side + 1) // 2 if mode == "periodization" else (side + taps - 1) // 2


def border_sources(side: int, taps: int, mode: str) -> tuple[list[int], list[int]]:
    """The samples that go before the axis and after it; −1 is a zero. Output k then reads from position 2k."""

    def source(i: int) -> int:
        if mode == "zero":
            return -1
        if mode == "periodization":  # an odd side first repeats its last sample
            return min(i % (side + side % 2), side - 1)
        period, turn = (2 * side, 2 * side - 1) if mode == "symmetric" else (max(2 * side - 2, 1), 2 * side - 2)
        return i % period if i % period < side else turn - i % period

    lead = taps // 2 - 1 if mode == "periodization" else taps - 2
    end = 2 * band_side(side, taps, mode) + taps - 2 - lead
    return [source(i) for i in range(-lead, 0)], [source(i) for i in range(side, end)]
