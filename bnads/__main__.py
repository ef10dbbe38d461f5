"""`python -m bnads`."""

from bnads.cli.app import main

if __name__ == "__main__":
    main()
