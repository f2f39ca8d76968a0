from ondelet.cli import main

main()
