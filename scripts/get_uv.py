"""Put the uv that uv.lock names at .tools/bin/uv. Needs only the standard library: no venv, and pip is optional."""

import hashlib
import importlib.util
import io
import platform
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def locked_wheel() -> tuple[str, str, str]:
    """Version, address and hash. The musl builds are static, so they run on any Linux."""
    packages = tomllib.loads((ROOT / "uv.lock").read_text(encoding="utf-8"))["package"]
    [uv] = (package for package in packages if package["name"] == "uv")
    system = "macosx" if sys.platform == "darwin" else "musllinux"
    for wheel in uv["wheels"]:
        if system in wheel["url"] and wheel["url"].endswith(f"_{platform.machine()}.whl"):
            return uv["version"], wheel["url"], wheel["hash"]
    raise OSError(f"there is no build for {platform.machine()}")


def download(version: str, url: str) -> bytes:
    if importlib.util.find_spec("pip") is None:
        with urllib.request.urlopen(url, timeout=120) as response:
            return response.read()
    # pip knows the user's mirror, and has certificates where python.org's macOS build has none.
    tag = url.removesuffix(".whl").rsplit("-", 1)[1].rsplit(".", 1)[-1]
    with tempfile.TemporaryDirectory() as folder:
        options = ["--quiet", "--no-deps", "--platform", tag, "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, f"uv=={version}"], check=True)
        return next(Path(folder).iterdir()).read_bytes()


def main() -> None:
    version, url, digest = locked_wheel()
    print(f"uv is not on PATH. Fetching uv {version} into .tools/", file=sys.stderr)
    content = download(version, url)
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != digest:
        raise OSError("the download does not match the hash in uv.lock")
    partial = ROOT / ".tools" / "bin" / "uv.partial"
    partial.parent.mkdir(parents=True, exist_ok=True)
    partial.write_bytes(zipfile.ZipFile(io.BytesIO(content)).read(f"uv-{version}.data/scripts/uv"))
    partial.chmod(0o755)
    partial.replace(partial.with_name("uv"))


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not fetch uv: {error}. Install it (https://docs.astral.sh/uv/) and run make again.")
