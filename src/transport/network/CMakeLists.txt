# What the network transports share.
target_sources(weft_core PRIVATE service_thread.c contact.c ports.c proof.c
               dialogue.c guest.c network.c receiving.c sending.c)
