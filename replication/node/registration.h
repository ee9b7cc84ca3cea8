/* Registers this start of the node with the controller. node.c steps it. */
#pragma once

struct node;

void registration_step(struct node *node);
