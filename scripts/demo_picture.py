"""Draw docs/demo.svg from what `deltaic demo` prints."""

import io
import os
import re
import subprocess
import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

variables = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm-256color", "COLUMNS": "80"}
output = subprocess.check_output(
    [sys.executable, "-m", "deltaic", "demo"], env=variables, text=True
)
console = Console(record=True, width=80, file=io.StringIO())
console.print(Text.from_ansi(output.rstrip()))
picture = re.sub(r"@font-face \{.*?\}", "", console.export_svg(title="deltaic demo"), flags=re.S)
(Path(__file__).parent.parent / "docs/demo.svg").write_text(picture, "utf-8")
