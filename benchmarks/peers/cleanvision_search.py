"""cleanvision's search for exact and near duplicates, and nothing else."""

import json
import sys

from cleanvision import Imagelab

if __name__ == "__main__":
    lab = Imagelab(data_path=sys.argv[1])
    lab.find_issues({"exact_duplicates": {}, "near_duplicates": {}}, verbose=False)
    print("\n" + json.dumps({"flagged": int(lab.issue_summary["num_images"].sum())}))
