"""A Ray cluster of two nodes on loopback. It prints its address, and ends with its input."""

import sys

from certify.runs.cluster.connection import private_start

if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    with private_start():
        cluster = Cluster()
        for name in ("first", "second"):
            cluster.add_node(
                num_cpus=1,
                num_gpus=0,
                object_store_memory=80 * 2**20,
                include_dashboard=False,
                env_vars={"NODE": name},
            )
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
