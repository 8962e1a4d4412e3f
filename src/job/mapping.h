/* Which host each rank is on, in the form of PMI_process_mapping: "(vector,(0,2,4),[2,(0,2,1)]x3)".
 * A block is a first host, a count of hosts and the ranks on each, or one rank's host alone.
 * Brackets repeat blocks, and the whole is repeated until all ranks are placed. */
#pragma once

/* A host for each rank, to be freed; NULL if the text is malformed. */
int *mapping_parse(const char *text, int size);

/* The fewest first ranks whose hosts the others repeat. */
int mapping_period(const int *hosts, int size);

/* To be freed. */
char *mapping_format(const int *hosts, int size);
