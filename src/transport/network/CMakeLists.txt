# What the network transports share.
target_sources(weft_core PRIVATE caretaker.c contact.c ports.c proof.c)
