"""Candidate group keys: every span of consecutive tokens in a file name, without its extension."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

from ondelet.data.samples import Sample

# Separators alone keep a hexadecimal ID in one token; splitting letters from digits handles "patient3frame7".
_TOKENIZERS = re.compile(r"[^\W_]+"), re.compile(r"\d+|[^\W\d_]+")
_MAX_OFFSET = 8  # tokens between a span's boundary and the end of the name that it is counted from
_END = 2**31


class NameSpan(NamedTuple):
    """`tokens[start:stop]`. Negative indices count from the end, so a span fits names of varying length."""

    tokenizer: int
    start: int
    stop: int

    @property
    def complexity(self) -> tuple[int, int]:
        """Lower for whole fields than for their fragments, and for boundaries near the ends of the name."""
        return self.tokenizer, abs(self.start) + (0 if self.stop == _END else abs(self.stop))

    def extract_keys(self, samples: Sequence[Sample]) -> list[str]:
        """The text of the span in each name; "" for an array, or a name that is too short."""
        return [self._extract_key(_tokenize(sample, self.tokenizer)) for sample in samples]

    def _extract_key(self, tokens: list[re.Match[str]]) -> str:
        selected = tokens[self.start : self.stop]
        return selected[0].string[selected[0].start() : selected[-1].end()] if selected else ""


class NameRule(NamedTuple):
    """How a data set's file names give its groups."""

    span: NameSpan
    is_per_class: bool  # the classes reuse keys for unrelated groups, as when each numbers its videos from 1


def enumerate_spans(samples: Sequence[Sample]) -> Iterator[tuple[NameSpan, list[str]]]:
    """Each span with its keys."""
    for tokenizer in range(len(_TOKENIZERS)):
        names = [_tokenize(sample, tokenizer) for sample in samples]
        offsets = range(1, min(max(map(len, names)), _MAX_OFFSET + 1))
        boundaries = [*(-offset for offset in offsets), *offsets]
        for start, stop in product([0, *boundaries], [_END, *boundaries]):
            if start < stop or stop < 0 <= start:
                span = NameSpan(tokenizer, start, stop)
                yield span, [span._extract_key(tokens) for tokens in names]


def _tokenize(sample: Sample, tokenizer: int) -> list[re.Match[str]]:
    stem = sample.item.stem if isinstance(sample.item, PurePath) else ""
    return list(_TOKENIZERS[tokenizer].finditer(stem))
