# The program that unwinds stacks and names their frames.
