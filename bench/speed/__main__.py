import argparse
import resource
import tempfile
from contextlib import ExitStack
from pathlib import Path

import uvloop

from bench.speed import growth, peers
from bench.speed.rig import Rig

GROWTH = {
    "long": growth.long_conversation,
    "streams": growth.open_streams,
    "turns": growth.many_turns,
    "start": growth.start_up,
    "large": growth.large_requests,
}

parser = argparse.ArgumentParser(prog="python -m bench.speed")
parser.add_argument("measures", nargs="+", choices=["peers", *GROWTH])
parser.add_argument("--litellm", type=Path, help="a venv with litellm[proxy]")
parser.add_argument("--portkey", type=Path, help="a folder where npm installed @portkey-ai/gateway")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--seconds", type=float, default=8, help="of load in each round")
parser.add_argument("--plot", type=Path)
arguments = parser.parse_args()

_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
for measure in arguments.measures:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        rig = Rig(Path(folder), stack)
        if measure in GROWTH:
            uvloop.run(GROWTH[measure](rig))
            continue
        others = [rig.portkey(arguments.portkey)] if arguments.portkey else []
        others += [rig.litellm(arguments.litellm)] if arguments.litellm else []
        uvloop.run(peers.compare(rig, others, arguments.rounds, arguments.seconds, arguments.plot))
