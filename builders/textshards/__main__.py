from textshards.cli import main

main()
