"""Finding pictures of one source (a crop, a turn, another exposure, a second shot) by their keypoints, with no network.

`describe` makes each picture's description, `candidates` picks the pairs worth comparing, `alignment` gives each pair
its strength, and `links` runs and caches the three. OpenCV is imported only when there is something new to compare.
"""
