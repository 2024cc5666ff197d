"""These tests hold the programs to each release. They use only what a user has."""

import shutil

import pytest

from support.releases import INPUTS, releases
from support.toolkits import toolkit_at


@pytest.fixture(scope="session", params=releases(), ids=lambda release: release.folder.name)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def wheels(release, extra_toolkit, tmp_path_factory):
    """CUDA 12.9, which compiles and links."""
    toolkit = extra_toolkit("12.9")
    linker = toolkit.root.glob("**/libnvJitLink.so.12")
    release.need_same_tools("tools", toolkit.library, toolkit.builtins, *linker)
    if not release.is_new:
        return toolkit
    # Samples hold paths, which should not be those of a developer's checkout.
    return toolkit_at(shutil.copytree(toolkit.root, tmp_path_factory.mktemp("wheels") / "12.9"))


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The sources, in another folder than the release found them in."""
    return shutil.copytree(INPUTS, tmp_path_factory.mktemp("project") / "kernels")
