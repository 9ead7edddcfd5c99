"""Stage 4: bring the schedd and the template in line with what was decided."""
