from importlib.util import find_spec

import skstrf

project = "skstrf"
author = "The skstrf developers"
copyright = "2026, the skstrf developers"
version = release = skstrf.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build"]
default_role = "py:obj"

autosummary_ignore_module_all = False
autosummary_imported_members = True
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    # Without the lm extra, the example that needs it is shown but not run.
    "filename_pattern": "plot_" if find_spec("transformers") else "plot_(?!alice_fmri)",
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_show_sourcelink = False
html_theme_options = {"navigation_with_keys": False}


def inherited_reference(app, env, node, text):
    """Methods inherited from scikit-learn refer to pages of its manual: keep the text, unlinked."""
    return text if "docstring of sklearn." in (node.parent.source or "") else None


def setup(app):
    app.connect("missing-reference", inherited_reference)
