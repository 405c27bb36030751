"""Sphinx's settings for the site. CONTRIBUTING.md has the command that builds it."""

from pathlib import Path

import gpuclust

project = "gpuclust"
release = gpuclust.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]

# The source is the whole checkout, so that a link works both there and on the site.
root_doc = "docs/contents"
include_patterns = ["*.md", "*/README.md", "tests/*/README.md", "docs/**"]
exclude_patterns = [".*", "build", "dist", "docs/site", "shared"]
myst_heading_anchors = 4

default_role = "code"
smartquotes = False  # Readers copy "ward" and --save from the text.
# In docstrings these are absolute values, which reStructuredText would take for substitutions.
rst_epilog = "\n".join(rf".. |{name}| replace:: \|{name}\|" for name in ("r", "mean"))
autodoc_inherit_docstrings = False
autodoc_typehints = "none"  # The docstrings give the types.
autosummary_ignore_module_all = False
napoleon_google_docstring = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_param = False  # Types are prose, whose words must not become links.
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

templates_path = [str(Path(__file__).with_name("site"))]  # autosummary would look in the source.
html_theme = "furo"
html_title = f"{project} {release}"
html_additional_pages = {"index": "index.html"}
html_copy_source = False
html_show_copyright = False


def skip_scikit_learn(app, what, name, member, skip, options):
    """Leave out the methods that estimators inherit, whose docstrings link into another manual."""
    return str(getattr(member, "__module__", "")).startswith("sklearn") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learn)
