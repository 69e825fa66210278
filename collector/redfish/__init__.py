"""Read a BMC's Redfish tree into a capture, from a live one or from a mockup."""
