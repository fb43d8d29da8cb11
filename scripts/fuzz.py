"""Coverage-guided fuzzing of the targets in tests/fuzz, with atheris: `tox -e fuzz`.

It stops at the first finding and saves that input. Name the file to run it again. Other arguments
go to libFuzzer, such as -max_total_time=600.
"""

import argparse
import os
import sys
import warnings
from contextlib import ExitStack
from pathlib import Path
from random import Random

import atheris

ROOT = Path(__file__).parent.parent
PACKAGES = [path.parent.name for path in ROOT.glob("plugins/*/deltaic_*/__init__.py")]
LONGEST = 16_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--work", type=Path, required=True, help="a folder for inputs and findings")
    parser.add_argument("--samples", type=Path, action="append", default=[], help="more replies")
    options, rest = parser.parse_known_args()
    inputs = options.work / "inputs"
    inputs.mkdir(parents=True, exist_ok=True)
    os.environ["no_proxy"] = "*"
    warnings.simplefilter("ignore")

    with ExitStack() as running:
        with atheris.instrument_imports(include=["deltaic", "deltaic_capabilities", *PACKAGES]):
            from tests.fuzz.mutations import mutate
            from tests.fuzz.targets import SAMPLES, all_targets, running_gateway

            gateway = running.enter_context(running_gateway(options.work))
            found = all_targets(gateway, [*SAMPLES, *options.samples])
            targets = [target for target in found if len(target.seed) < LONGEST]
            for number, target in enumerate(targets):  # Running each one imports what it needs.
                target.check(target.seed)
                (inputs / f"seed-{number}").write_bytes(number.to_bytes(2) + target.seed)

        def check(data: bytes) -> None:
            """An input is its target's number in two bytes, and then what that target gets."""
            targets[int.from_bytes(data[:2]) % len(targets)].check(data[2:])

        def mutator(data: bytes, most: int, seed: int) -> bytes:
            random, body = Random(seed), data[2:]
            # libFuzzer's own mutations know the strings that the code compares its input with.
            body = mutate(body, random) if seed % 8 or not body else atheris.Mutate(body, most)
            return (data[:2] + body)[:most]

        flags = [f"-artifact_prefix={options.work}/", f"-max_len={LONGEST}", "-timeout=20"]
        flags += ["-max_total_time=300", "-print_final_stats=1"]
        again = any(not each.startswith("-") for each in rest)
        arguments = [sys.argv[0], *flags, *rest, *([] if again else [str(inputs)])]
        atheris.Setup(arguments, check, custom_mutator=mutator)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
