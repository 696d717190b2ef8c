<?xml version="1.0"?>
<ASAP_Annotations>
	<Annotations />
	<AnnotationGroups />
</ASAP_Annotations>
