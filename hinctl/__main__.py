from hinctl.cli.main import main

main()
