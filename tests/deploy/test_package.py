"""`cmake --install` and CPack, on the build in build/. `./dev image` installs the package."""

import re
import shlex

import pytest

from tests.deploy.load import LABELS, grpc_client
from tests.deploy.tools import daemon, run
from tests.e2e.paths import ROOT
from tests.e2e.server import ANNOUNCEMENT, FREE_PORTS, wait_until

BUILD = ROOT / "build"


def assert_serves_the_examples(*command):
    with daemon(*command, *FREE_PORTS, cwd="/") as server:

        def announcement():
            server.assert_running()
            return ANNOUNCEMENT.search(server.log())

        with grpc_client(wait_until(announcement, "the server to start")[1]) as ask:
            assert ask() == LABELS.tolist()


def package_names(field):
    return {entry.split()[0] for entry in field.split(",") if entry.strip()}


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder)
    [package] = folder.glob("stator_*.deb")
    run("dpkg-deb", "--extract", package, folder / "root")
    return package


def test_installed_server_serves_the_installed_examples(tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path)
    models = tmp_path / "share/stator/models"
    assert_serves_the_examples(tmp_path / "bin/stator", "serve", "--model-repository", models)
    library = "libstator_cuda.so"
    assert (tmp_path / "lib/stator" / library).exists() == (BUILD / library).exists()


def test_package_depends_on_the_owner_of_each_library(package):
    binary = package.parent / "root/usr/bin/stator"
    needed = re.findall(r"NEEDED\s+(lib\S+)", run("objdump", "--private-headers", binary))
    paths = dict(re.findall(r"(\S+) => (\S+)", run("ldd", binary)))
    # dpkg knows a file under either /lib or /usr/lib.
    owners = run("dpkg-query", "--search", *(f"*{paths[name]}" for name in needed)).splitlines()
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert len(owners) >= len(needed) > 0
    for owner in {line.split(":")[0] for line in owners}:
        names = run("dpkg-query", "--show", "--showformat=${Package}, ${Provides}", owner)
        assert package_names(names) & package_names(depends), f"{owner} is not in: {depends}"
    assert "cuda" not in depends + run("dpkg-deb", "--contents", package)


def test_the_units_command_serves_the_examples(package):
    root = package.parent / "root"
    unit = (root / "usr/lib/systemd/system/stator.service").read_text()
    arguments = re.search(r'^Environment="STATOR_ARGS=(.*)"$', unit, re.MULTILINE)[1]
    command = re.search(r"^ExecStart=(.*)$", unit, re.MULTILINE)[1]
    words = shlex.split(command.replace("$STATOR_ARGS", arguments))
    assert_serves_the_examples(*(f"{root}{w}" if w.startswith("/") else w for w in words))
