"""Entity resolution: from scored pairs of records to entities, under constraints and with a review queue."""
