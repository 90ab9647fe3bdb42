"""Remove the scripts for Jupyter widgets, of which the site has none.

Quarto loads them from the web into any page with a table.
"""

import re
from pathlib import Path

SCRIPTS = r"""<script src="https://[^"]+/(jquery|require)\.min\.js"[^>]*></script>|<script[^>]*>define\('jquery'.*?</script>"""

if __name__ == "__main__":
    for page in Path("_docs").rglob("*.html"):
        page.write_text(re.sub(SCRIPTS, "", page.read_text("utf-8")), "utf-8")
