"""Runs a command while only so many gigabytes of memory are free. Swap must be off.

python benches/with_free_memory.py 6 tendon bench policy --model MODEL --baseline-steps 0
"""

import mmap
import subprocess
import sys
from pathlib import Path


def memory(field: str) -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))


if __name__ == "__main__":
    if len(sys.argv) < 3 or memory("SwapTotal"):
        sys.exit(__doc__)
    # If memory does run out, this process and the command are the ones to go.
    Path("/proc/self/oom_score_adj").write_text("1000")
    ballast = []
    while (excess := memory("MemAvailable") - int(float(sys.argv[1]) * 1e9)) > 0:
        size = min(excess + 2**20, 2**30)
        ballast.append(mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
    print(f"{memory('MemAvailable') / 1e9:.2f} GB are free", file=sys.stderr)
    sys.exit(subprocess.run(sys.argv[2:], check=False).returncode)
