"""One file for each method, from a model and rows to a belief."""

# Here, so that the command line can list them without importing any.
METHODS = {
    "auto": "auto.Auto",
    "mclmc": "mclmc.MCLMC",
    "nuts": "nuts.NUTS",
    "advi": "advi.ADVI",
    "fullrank_advi": "advi.FullRankADVI",
    "pathfinder": "pathfinder.Pathfinder",
    "map": "map.MAP",
    "map_ensemble": "map.MAPEnsemble",
    "laplace": "laplace.Laplace",
    "sgmcmc": "sgmcmc.SGMCMC",
}
