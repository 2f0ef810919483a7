from rhocalc.cli.main import main

main()
