"""``python -m graphclust``."""

from graphclust.cli import main

if __name__ == "__main__":
    main()
