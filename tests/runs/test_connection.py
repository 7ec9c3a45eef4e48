import os

from certify.runs.cluster.connection import private_start, ray


def test_rays_internals_are_overridden_only_while_a_cluster_starts(monkeypatch):
    def state():
        return (
            ray._private.node.Node.start_api_server.__name__ == "start_api_server",
            ray._private.ray_constants.ENABLE_RAY_CLUSTER,
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"],
        )

    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "1")
    with private_start():
        assert state() == (False, False, "0")
    assert state()[::2] == (True, "1")
