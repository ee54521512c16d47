"""`python -m reluproof` is the `reluproof` command."""

from reluproof.cli import main

if __name__ == "__main__":
    main(prog_name="reluproof")
