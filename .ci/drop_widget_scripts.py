"""Remove the scripts for Jupyter widgets, which Quarto loads from the web into any page with a table. The site has no widgets."""

import re
from pathlib import Path

SCRIPTS = r"""<script src="https://[^"]+/(jquery|require)\.min\.js"[^>]*></script>|<script[^>]*>define\('jquery'.*?</script>"""

if __name__ == "__main__":
    for page in Path("_docs").glob("*.html"):
        page.write_text(re.sub(SCRIPTS, "", page.read_text("utf-8")), "utf-8")
