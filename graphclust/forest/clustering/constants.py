"""The tuned constants of ``forest_clusters``, each with its reason."""

NEGLIGIBLE_RATIO = 1e-4  # a distance, volume or cut this far below its reference is as good as zero

# Similarity graph
JUMP_SIGNIFICANCE = 12.0  # a jump in a point's sorted neighbor distances with a chance of exp(-12) ends a small group
JUMP_DISCOUNT = 0.01  # weight factor of the edges beyond such a jump
KERNEL_DIMENSION = 3.0  # above this intrinsic dimension, kernel weights are raised to the power 3 / dimension...
MIN_KERNEL_POWER = 0.2  # ...but at least to this power, since the existence of an edge then says more than its length
MAX_WEIGHT_RATIO = 5.0  # similarities are capped at this multiple of a high quantile, so that no edge dominates

# Draws
ROOT_RATE = 0.2  # root weight per unit of volume: trees of a few nodes, which seldom cross a cluster boundary
N_DRAWS = 6  # fewer make the result depend on the seed, and more only cost time
RESOLUTION_STEP = 3.0  # between the levels of a draw: a larger one skips the scale of some clusters

# Consensus
N_SMOOTHING_ROUNDS = 5  # more make seeds agree, and blur small clusters
WHITENING = 0.1  # in each round, so that the leading axes do not crowd out the others
EMBEDDING_NOISE = 0.03  # squared distances below this say nothing, so the cut decides between small, similar clusters
CUT_EXPONENTS = (0.3, 0.75, 3.0)  # weight of the normalized cut against Ward's cost, one dendrogram for each

# Level criterion, fitted to the reference classes of the benchmark suites
FIT_WEIGHT = 0.76  # favors levels that explain what the draws agree on, and not by adding tiny clusters
GAP_WEIGHT = 1.37  # lets distinct clusters of any shape and size beat high modularity
CHANCE_GAP = 1.5  # the mean gap of distances, and the minimum gap times entropy, that chance reaches
KNEE_WEIGHT = 0.16  # where the other terms are flat, pulls the count to the knee of modularity, so that seeds agree
SIZE_SLOPE, LARGE_SIZE = 0.4, 50_000  # a large input has more clusters, with half of the effect at that size
DEGREE_SLOPE = 0.24  # modularity finds too many clusters in a sparse graph, and too few in a dense one
GEOMETRY_SLOPE = 0.89  # in few dimensions any cut has a high modularity

# Null models
SIGNIFICANCE = 4.0  # standard deviations by which the data must differ from the null model's samples
DECISIVE_SUPPORT = (
    0.45  # beyond chance: draws on a random graph agree less, while a small graph's spectrum proves little
)

# Posterior
PRIOR_EDGES = 20.0  # pull each cluster's edge rate to the common rate, so that small clusters do not overfit
COVARIANCE_PRIOR = 0.05  # points per matrix entry that each Gaussian borrows from the pooled covariance
MAX_MISFIT = 0.9  # nats per point by which a mixture may exceed the entropy, times the draws' lack of support

# Confidence
WALK_LENGTH = 8  # steps of the walks that measure stability and average features
MAX_CORRELATION = 0.06  # of adjacent nodes' cut shares: planted partitions stay below 0.04, and real graphs exceed this
RELIABILITY_WEIGHTS = {  # log odds that a node's cluster is its class, fitted to real data
    "intercept": 0.93,
    "stability": 3.36,  # the chance that a walk stays in the cluster, and ends where the draws support the cluster
    "escape": -0.22,  # the log chance that this walk leaves the cluster
    "arbitrariness": -3.75,  # walks stay inside, yet the draws match the clusters only by chance, as on a torus
    "atypicality": -0.18,  # the log distance to the centroid, relative to the cluster's other nodes
    "modularity": -2.28,  # a graph that is easy to cut is stable under wrong cuts too
    "distance": -0.44,  # for points, that log distance itself
    "imbalance": -1.17,  # for points, the log ratio of the cluster's size to the mean: a merge or a fragment
}

# Node features
FEATURE_SHARE = 0.8  # of the embedding's variance that comes from the features, and not from the draws
