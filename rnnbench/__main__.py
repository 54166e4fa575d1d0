from rnnbench.cli.main import main

main()
