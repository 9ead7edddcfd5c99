from dagwarden.cli import main

main(prog_name="dagwarden")
