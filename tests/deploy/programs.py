"""Outside programs, from conda-forge. Run as a module, this installs them in .tools/deploy."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
PREFIX = ROOT / ".tools" / "deploy"
PACKAGES = ["docker-compose>=2.24", "kustomize>=5"]
COMPLETE = PREFIX / "complete"


def program(name):
    if not COMPLETE.exists():
        subprocess.run([sys.executable, "-m", "tests.deploy.programs"], cwd=ROOT, check=True)
    return str(PREFIX / "bin" / name)


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def manifests(name):
    return list(yaml.safe_load_all(output_of(program("kustomize"), "build", ROOT / "deploy/kubernetes" / name)))


async def download():
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], PACKAGES, virtual_packages=VirtualPackage.detect())
    await install(records, PREFIX, show_progress=False)
    COMPLETE.touch()


if __name__ == "__main__":
    asyncio.run(download())
    os._exit(0)  # the library's threads must not meet a finalising interpreter
