"""Write the built-in integrations into coldwarm/hook/table.py. Run it with no plugin installed."""

import subprocess
import sys

from coldwarm.launch import library

PATH = library.PACKAGE / "hook" / "table.py"
MARK = "# scripts/write_hook_table.py writes the rest.\n"

values = library.table()
written = "".join(f"{name} = {values[name]!a}\n" for name in library.STORED_IN_TABLE)
PATH.write_text(PATH.read_text().partition(MARK)[0] + MARK + written)
subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", PATH], check=True)
