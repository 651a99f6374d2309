"""Ground contact: struts, tyres, and the friction that they share."""
