import subprocess
import sys


def test_require_memory_under_address_space_limit_refuses_job():
    script = """
import resource, numpy, psutil, graphclust
cluster, points = graphclust.forest_clusters, numpy.arange(3e6)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9,) * 2)
try:
    cluster(points)
except graphclust.LimitError as error:
    print(error)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "Clustering 3,000,000 nodes needs about" in output
