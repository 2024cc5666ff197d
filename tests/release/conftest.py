"""These tests hold the programs to each release. They use only what a user has."""

import os
import shutil

import pytest

from support.releases import INPUTS, releases
from support.toolkits import toolkit_at


def pytest_configure(config):
    config.addinivalue_line("markers", "since(version): the first release that has this sample")


def numbers_of(version):
    return [int(number) for number in version.split(".")]


def predates_its_sample(item):
    since = item.get_closest_marker("since")
    if since is None:
        return False
    version = item.callspec.params["release"].folder.name.removeprefix("release_")
    return numbers_of(version) < numbers_of(*since.args)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if not predates_its_sample(item)]
    if os.environ.get("CUBIND_TEST_NEW_RELEASE"):
        # These tests write the samples that others build on, in this order.
        writers = ("test_requests_keep_their_images", "test_a_bundle_imports_with_every_entry_and")
        items.sort(key=lambda item: [not item.name.startswith(one) for one in writers])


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
