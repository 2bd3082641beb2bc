from codep_cli.commands.app import main

main()
