"""Run as a file, this is a gateway that never collects garbage, so that any cycle stays to be seen.

On SIGUSR1 it writes how many of its turns are still in memory to the file `turns`.
"""

import gc
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    del sys.path[0]  # this folder, whose files would hide libraries of their names
    from gateway.cli.main import main
    from gateway.core.request import ModelRequest

    def count_turns(*_):
        Path("turns").write_text(str(sum(type(each) is ModelRequest for each in gc.get_objects())))

    gc.disable()
    signal.signal(signal.SIGUSR1, count_turns)
    main()
