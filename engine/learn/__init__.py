"""Fits models with torch. It knows nothing of stored runs or of the seal, so it can be called in a loop:

data = TrainData.of(dataset.root, dataset.manifest, dataset.statistics)
recipe, _ = choose_recipe(data, settings, device)
results = [fit(data, replace(recipe, seed=seed), device) for seed in range(5)]
"""
