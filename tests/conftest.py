import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_settings_and_store(tmp_path_factory):
    """No test reads the settings of the person who runs it, or writes to their store."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("EBBTIDE_")]:
            patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield
