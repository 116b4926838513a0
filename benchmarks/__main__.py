"""Run every topic, or the named ones, each in a process of its own: `python -m benchmarks [TOPIC ...]`.

A topic's own options are listed by `python -m benchmarks.TOPIC --help`.
"""

import argparse
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).parent
HELPERS = {"families", "harness", "mdpax_peer", "peers", "perishable", "workload"}
TOPICS = sorted(path.stem for path in FOLDER.glob("[a-z]*.py") if path.stem not in HELPERS)
ARGUMENTS = {"large": [["table"], ["huge"], ["ranks"], ["shares"]]}
"""For a topic that runs one part at a time. The race with mdpax needs an environment of its own, and is left out."""


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(TOPICS)}")
    topics = parser.parse_args().topics or TOPICS
    if unknown := set(topics) - set(TOPICS):
        parser.error(f"there is no topic {min(unknown)!r}; choose from {', '.join(TOPICS)}")
    failed = []
    for topic in topics:
        print(f"\n## {topic}\n", flush=True)
        for arguments in ARGUMENTS.get(topic, [[]]):
            if subprocess.run([sys.executable, "-m", f"benchmarks.{topic}", *arguments], cwd=FOLDER.parent).returncode:
                failed.append(" ".join([topic, *arguments]))
    return f"These topics failed: {', '.join(failed)}." if failed else 0


if __name__ == "__main__":
    sys.exit(main())
