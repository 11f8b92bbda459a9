"""Puts llama.cpp and a small model into the given folder, skipping what is already there."""

import asyncio
import os
import sys
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SERVER, WEIGHTS = Path("llama/bin/llama-server"), Path("smollm2-135m.gguf")


async def install_server(folder):
    from rattler import Gateway, VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"],
        ["llama.cpp * cpu*"],
        gateway=Gateway(cache_dir=folder / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, folder / "llama", cache_dir=folder / "packages", show_progress=False)


def convert_model(folder):
    from huggingface_hub import snapshot_download
    from to_gguf import convert

    source = snapshot_download(MODEL, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"])
    partial = folder / "partial.gguf"
    convert(Path(source), partial)
    partial.replace(folder / WEIGHTS)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    if not (folder / WEIGHTS).exists():
        convert_model(folder)
    if not (installed := folder / "llama.installed").exists():
        asyncio.run(install_server(folder))
        installed.touch()
    os._exit(0)  # rattler's threads must not meet a finalising interpreter.
