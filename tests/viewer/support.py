import shutil
from pathlib import Path

APP = Path(__file__).with_name("app.py")
MARKUP = '<img src=x onerror="alert(1)"><b>bold</b>'


def launch(playwright):
    chromium = shutil.which("chromium")
    assert chromium, "These tests need `chromium` on PATH."
    return playwright.chromium.launch(executable_path=chromium)


def stopped(client, graph, given, **options):
    run = client.submit(graph, given, **options)
    run.wait(60)
    return run
