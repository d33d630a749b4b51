from coldwarm.cli import main

main()
