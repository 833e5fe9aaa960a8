<?xml version="1.0"?><!DOCTYPE graphs>
<graphs version="1"><graph id="0" pattern="4" crossnic="0" nchannels="1" speedintra="20" speedinter="12.5" typeintra="NVL" typeinter="PIX" samechannels="1">
<channel><net dev="0x1"/><gpu dev="0"/><gpu dev="0xa"/><net dev="0"/></channel>
</graph></graphs>
