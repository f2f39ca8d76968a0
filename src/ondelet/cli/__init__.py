"""The command line. Heavy imports wait inside the commands, so that --help answers at once."""

import errno
import signal
import sys
import warnings

from ondelet.allocator import reuse_freed_memory
from ondelet.cli.output import is_main_process
from ondelet.errors import InputError
from ondelet.progress import printable, reporting


def main() -> None:
    from ondelet.cli.commands import app

    reuse_freed_memory()
    warnings.filterwarnings("ignore", module="PIL|pydicom")  # about nonconforming files that they still read
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that nothing half-written stays behind
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # Windows would write a redirected stream in its own code page.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    try:
        with reporting(is_main_process()):
            app()
    except InputError as error:
        sys.exit(f"Error: {printable(str(error))}")
    except OSError as error:
        where = f": {printable(str(error.filename))}" if error.filename else ""
        is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = ". Free some space in the output directory and in the temporary directory." if is_disk_full else ""
        sys.exit(f"Error: {error.strerror or error}{where}{remedy}")
    except (MemoryError, RuntimeError) as error:
        is_out_of_memory = any(words in str(error) for words in ("allocate memory", "out of memory"))
        if isinstance(error, RuntimeError) and not is_out_of_memory:
            raise
        sys.exit("Error: there is not enough memory. Try fewer or smaller images, or a smaller model.")
