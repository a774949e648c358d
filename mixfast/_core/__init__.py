"""The compiled modules. Their sources are in src/mixfast/_core, and their stubs are here."""

import pkgutil

# In a clone this folder hides the installed one, which alone has the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)
