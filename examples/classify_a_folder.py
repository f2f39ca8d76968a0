"""Train on a folder of class folders, then classify new images.

python examples/classify_a_folder.py DATA RUN IMAGE...
"""

import sys

import ondelet

data, folder, *images = sys.argv[1:]

run = ondelet.train(data, folder, progress=True)
low, high = run.scores["balanced_accuracy_interval"]
print(f"Balanced accuracy between {low:.0%} and {high:.0%}")

for name, label, confidence in ondelet.load(folder).predictions(images):
    print(f"{name}: {label} ({confidence:.0%})")
