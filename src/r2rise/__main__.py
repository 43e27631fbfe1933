from r2rise.cli import main

main()
