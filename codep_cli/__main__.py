from codep_cli.commands.process import main

main()
